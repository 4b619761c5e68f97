"""Checks that IDs give the conf and the date that their runs need, and shows these in a dry run."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from dagbell.core.errors import ConfigError
from dagbell.core.reasons import RejectError
from dagbell.reading.shaping import Shaping
from dagbell_cli.common.output import show_json_lists, show_lines
from dagbell_cli.publishing.backfill import Backfill
from dagbell_cli.publishing.id_files.reader import explanation


def fitting(record_ids: Iterable[str], shaping: Shaping) -> Iterator[str]:
    """Pass the IDs on. They have passed the ID rule, so an error may quote one."""
    reads_ids = shaping.reads_ids
    for record_id in record_ids:
        try:
            if reads_ids:
                shaping.shape_of(record_id)
        except RejectError as error:
            raise ConfigError(f"{record_id}: {explanation(error)} Nothing was sent.") from None
        yield record_id


def show_preview(ids: Backfill, shaping: Shaping, *, as_json: bool) -> None:
    """Each ID has a line. Any conf and date follow it, after tabs."""

    def previews() -> Iterator[dict[str, Any]]:
        return (shaping.preview(shaping.shape_of(each), [each]) for each in ids.record_ids())

    is_plain = not (shaping.conf or shaping.logical_date)
    if as_json:
        show_json_lists(record_ids=ids.record_ids, **({} if is_plain else {"previews": previews}))
    else:
        show_lines(([each] for each in ids.record_ids()) if is_plain else map(_cells, previews()))


def _cells(preview: dict[str, Any]) -> list[str]:
    (record_id,) = preview["conf"].pop("record_ids")
    conf = json.dumps(preview["conf"], ensure_ascii=False)
    return [record_id, conf, *filter(None, [preview.get("logical_date")])]
