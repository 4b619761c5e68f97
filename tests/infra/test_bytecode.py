from dagbell_cdk.bundling.bundle import add_bytecode

UNCHECKED_HASH = b"\x01\x00\x00\x00"


def test_bytecode_depends_on_neither_place_nor_time(tmp_path):
    compiled = []
    for folder in (tmp_path / "one", tmp_path / "another"):
        folder.mkdir()
        (folder / "module.py").write_text("def f(x):\n    return x in {'a', 'b', 'c'}\n")
        add_bytecode(folder)
        compiled += [file.read_bytes() for file in folder.rglob("*.pyc")]

    first, second = compiled
    assert first == second
    assert first[4:8] == UNCHECKED_HASH
