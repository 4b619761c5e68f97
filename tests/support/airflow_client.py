"""The function's own client, signed in to a real or a fake Airflow."""

import time
from functools import partial

from dagbell.airflow.auth import SignIn, password_session
from dagbell.airflow.client import Airflow
from dagbell.airflow.transport import Transport
from dagbell.core.timing import Deadline


def transport(ca_file=None):
    deadline = Deadline(time.time)
    deadline.set(300)
    return Transport(deadline, ca_file=ca_file)


def client(server, dag_id="contract_orders", *, url=None, **login):
    login = {"username": server.username, "password": server.password} | login
    http = transport()
    sign_in = SignIn(lambda: login, partial(password_session, http, url or server.url), time.time)
    return Airflow(http, sign_in, dag_id)
