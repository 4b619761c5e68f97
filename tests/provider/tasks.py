"""Watches single tasks of a run: their states, their tries and their logs."""

import rig


def tasks_of(airflow, run_id):
    sql = f"SELECT task_id, state, try_number FROM task_instance WHERE run_id = '{run_id}'"
    return {task_id: (state, int(tries)) for task_id, state, tries in airflow.query(sql)}


def wait_for_tasks(airflow, run_id, **expected):
    rig.wait_until(
        lambda: expected.items() <= tasks_of(airflow, run_id).items(),
        what=f"the tasks to be {expected}",
        timeout=240,
        interval=0.5,
    )


def log_of(airflow, run_id, task_id, attempt=1):
    (file,) = airflow.logs_folder.glob(f"*/run_id={run_id}/task_id={task_id}/attempt={attempt}.log")
    return file


def wait_for_log(airflow, run_id, task_id, text):
    """Airflow can store a task's state before its last lines."""
    file = log_of(airflow, run_id, task_id)
    rig.wait_until(lambda: text in file.read_text(), what=f"{task_id} to log {text}")
