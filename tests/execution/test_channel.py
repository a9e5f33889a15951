import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from select import select

import pytest

from reconciler.execution.processes.channel import CLOSED, Channel
from reconciler.model.runs import LogLine, Order, Report


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield Channel(ours), Channel(theirs)


def test_a_second_report_stays_in_sight_of_a_selector(ends):
    supervisor, worker = ends
    reports = [Report(run, 1, tasks=[], lines=[LogLine(0, "info", "x")]) for run in (1, 2)]
    for report in reports:
        worker.send_report(report)
    for report in reports:
        assert select([supervisor.socket], [], [], 0)[0]
        assert supervisor.receive_report() == report
    assert not select([supervisor.socket], [], [], 0)[0]


def test_an_order_larger_than_the_sockets_buffer_comes_whole(ends):
    supervisor, worker = ends
    order = Order(1, 1, "é" * 2**20, "{}", "", {}, {"big": bytes(2**23), "small": b"x"}, {}, 0, 0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(supervisor.send_order, order)
        assert worker.receive_order() == order


@pytest.mark.parametrize("length", [0, 1, 5, 15])
def test_a_worker_that_dies_within_a_report_has_gone(ends, length):
    supervisor, worker = ends
    worker.socket.sendall(pickle.dumps(tuple(Report(1, 1)))[:length])
    worker.socket.close()
    with pytest.raises(CLOSED):
        supervisor.receive_report()
