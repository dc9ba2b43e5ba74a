"""What is particular to Python. `make interop-sdks` runs this against the sidecar in LEASEGATE_ENDPOINT."""

import asyncio
import logging
import math
import os
import pickle
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

import leasegate
from leasegate import Change, Ended, _settings, _tenure
from leasegate.v1 import lease_pb2, metadata_pb2


@pytest.fixture
def client():
    assert "LEASEGATE_ENDPOINT" in os.environ, "run `make interop-sdks`"
    with leasegate.Client() as client:
        yield client


@pytest.fixture
def name(request):
    return request.node.name


def run_script(text):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(text)], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def until_queued(client, name):
    with client.watch(name) as events:
        while not client.list(name)[0].waiters:
            next(events)


def test_the_generated_messages_are_those_of_the_protos(tmp_path):
    protos = Path(__file__).parents[3] / "proto"
    for module in lease_pb2, metadata_pb2:
        command = ["protoc", f"-I{protos}", f"-o{tmp_path}/set", module.DESCRIPTOR.name]
        subprocess.run(command, check=True)
        [current] = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
        for field in (field for message in current.message_type for field in message.field):
            field.ClearField("json_name")
        assert FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb) == current, "run `make python-protos`"


def test_a_late_reply_revives_nothing_even_if_nobody_looked(monkeypatch):
    tenure = _tenure.Tenure(0, 10)
    monkeypatch.setattr(_tenure, "now", lambda: 9.79 + 1e-6)
    tenure.confirm(9, 10)
    assert tenure.end(Ended.RELEASED) is Ended.EXPIRED


def test_the_clock_counts_suspended_time(monkeypatch):
    monkeypatch.setattr(time, "clock_gettime", lambda clock: 7 if clock == time.CLOCK_BOOTTIME else 0)
    assert _tenure.now() == 7


def test_guards_share_one_thread(client, name):
    client.check(name)
    before = threading.active_count()
    guards = [client.acquire(f"{name}/{index}", ttl=timedelta(minutes=10)) for index in range(1200)]
    assert threading.active_count() <= before
    assert len(client.list(name)) == len(guards)


def test_a_block_releases_unless_a_write_may_be_on_its_way(client, name):
    with pytest.raises(KeyError), client.acquire(name, ttl=600):
        raise KeyError
    assert not client.check(name)
    with pytest.raises(leasegate.Unknown), client.acquire(name, ttl=600) as guard:
        raise leasegate.Unknown("no answer")
    assert client.check(name, guard.token) and not guard.is_held()


def test_closing_ends_waits_and_feeds_and_releases(client, name):
    other = leasegate.Client()
    guard, events = other.acquire(name, ttl=600), other.watch(name + "/none")
    assert next(events).change is Change.SYNCED
    with ThreadPoolExecutor() as threads:
        waiting, reading = threads.submit(other.campaign, name, ttl=600), threads.submit(next, events)
        until_queued(client, name)
        other.close()
        assert isinstance(waiting.exception(), leasegate.Unknown)
        assert isinstance(reading.exception(), leasegate.Error)
    assert guard.wait_lost() is Ended.RELEASED and client.list(name) == []
    guard.release()
    with pytest.raises(leasegate.Invalid, match="closed"):
        other.check(name)


def test_closing_a_feed_ends_its_reader(client, name):
    events = client.watch(name)
    with ThreadPoolExecutor() as threads:
        assert next(events).change is Change.SYNCED
        reading = threads.submit(list, events)
        events.close()
        assert reading.result() == []


def test_a_forked_child_leaves_its_parents_lease_alone_and_has_a_working_client():
    printed = run_script("""
        import gc, os, sys, leasegate
        with leasegate.Client() as client, client.acquire("fork", ttl=3) as guard:
            if os.fork() == 0:
                print(guard.is_held(), guard.wait_lost().name)
                guard.release()
                with client.acquire("fork/child") as own:
                    print(own.lease.holder.endswith(f":{os.getpid()}"), bool(client.check("fork", guard.token)))
                gc.collect()
                sys.exit()
            assert os.wait()[1] == 0
            renewals = guard.renewals()
            next(renewals)
            print(next(renewals).error, bool(client.check("fork", guard.token)))
    """)
    assert printed == ["False", "FORKED", "True", "True", "None", "True"]


def test_a_child_does_not_keep_a_dead_parents_lease_alive(client):
    script = """
        import os, sys, leasegate
        guard = leasegate.Client().acquire("orphan", ttl=2)
        if os.fork() == 0:
            sys.stdin.read()
        os._exit(0)
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], stdin=subprocess.PIPE) as parent:
        assert parent.wait() == 0 and client.check("orphan")
        assert client.acquire("orphan", wait=60).is_held()


def test_a_program_that_ends_leaves_nothing_behind(client):
    run_script("import leasegate; leasegate.Client().acquire('exit', ttl=600)")
    assert not client.check("exit")


def test_errors_cross_to_another_process(client, name):
    with client.acquire(name) as guard, pytest.raises(leasegate.Busy) as busy:
        client.acquire(name)
    with pytest.raises(leasegate.Lost) as lost:
        guard.check()
    copy, other = pickle.loads(pickle.dumps((busy.value, lost.value)))
    assert (str(copy), copy.current, other.reason) == (str(busy.value), guard.lease, Ended.RELEASED)


@pytest.mark.parametrize(
    "wrong", [{"ttl": "10s"}, {"ttl": math.nan}, {"wait": -1}, {"wait": None}, {"wait": True}, {"limit": -1}]
)
def test_a_wrong_argument_is_named(client, name, wrong):
    with pytest.raises(leasegate.Invalid, match=next(iter(wrong))):
        client.acquire(name, **wrong)


def test_an_argument_of_the_wrong_type_is_named(client):
    for name, call in [
        ("resource", lambda: client.acquire(b"a")),
        ("resource", lambda: client.acquire(Path("a"))),
        ("resource", lambda: client.acquire(["a", 1])),
        ("shared", lambda: client.acquire("a", shared="false")),
        ("token", lambda: client.check("a", "5")),
        ("read must be Entity", lambda: client.metadata.drop("c:t")),
        ("body", lambda: client.metadata.create("c:t", "text")),
    ]:
        with pytest.raises(TypeError, match=f"^{name}"):
            call()


def test_endpoints_may_be_a_list(name):
    with leasegate.Client([os.environ["LEASEGATE_ENDPOINT"]]) as client:
        assert client.acquire(name).is_held()


@pytest.mark.parametrize("text", ["90s", " '1m30s'\r", "1.5 Minutes", "90000ms"])
def test_a_timeout_as_people_type_it(monkeypatch, text):
    monkeypatch.setenv("LEASEGATE_TIMEOUT", text)
    assert _settings.timeout() == 90


def test_loss_cancels_the_protected_task_and_no_other(client, name):
    async def main():
        async with leasegate.AsyncClient() as own:
            with pytest.raises(leasegate.Lost, match="refused"):
                async with own.acquire(name, ttl=3) as guard:
                    client.revoke(name, guard.token, now=True)
                    await asyncio.Event().wait()
            # The cancellation is used up, and one from outside stays what it is.
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(None) as limit, own.acquire(name, ttl=600):
                    limit.reschedule(0)
                    await asyncio.Event().wait()
            async with own.acquire(name) as guard:
                await guard.release()
                assert not await own.check(name)

    asyncio.run(main())


def test_after_a_pause_the_protected_task_takes_no_further_step():
    printed = run_script("""
        import asyncio, os, signal, subprocess, leasegate
        async def main():
            try:
                async with leasegate.AsyncClient().acquire("pause", ttl=2):
                    subprocess.Popen(f"kill -STOP {os.getpid()}; sleep 3; kill -CONT {os.getpid()}", shell=True)
                    await asyncio.sleep(2.5)
                    print("wrote")
            except leasegate.Lost as lost:
                print(lost.reason.name)
        asyncio.run(main())
    """)
    assert printed == ["EXPIRED"]


def test_a_blocked_event_loop_keeps_its_lease(name):
    async def main():
        async with leasegate.AsyncClient() as client, client.acquire(name, ttl=2) as guard:
            time.sleep(2.5)
            assert await client.check(name, guard.token)

    asyncio.run(main())


def test_an_update_is_cancelled_on_loss_and_runs_again(client):
    first, seen = client.metadata.create("t:async", b"a"), []

    async def change(entity):
        seen.append(entity.body)
        if len(seen) == 1:
            client.metadata.alter(entity, b"b")
        elif len(seen) == 2:
            client.revoke(first.lease_resource, client.check(first.lease_resource).current.token, now=True)
            await asyncio.Event().wait()
        return entity.body + b"+"

    async def main():
        async with leasegate.AsyncClient() as own:
            return await own.metadata.update([("t", "async")], change, ttl=3)

    assert (asyncio.run(main()).body, seen) == (b"b+", [b"a", b"b", b"b"])


def test_a_cancelled_read_loses_no_event(client, name):
    async def main():
        async with leasegate.AsyncClient() as own, own.watch(name) as events:
            await anext(events)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(events), 0.01)
            client.acquire(name).release()
            return [(await anext(events)).change for _ in range(2)]

    assert asyncio.run(main()) == [Change.GRANTED, Change.ENDED]


def test_a_signal_handler_may_close_the_client_in_the_middle_of_a_look(client):
    run_script("""
        import signal, leasegate
        client = leasegate.Client()
        guard = client.acquire("signal", ttl=600)
        signal.signal(signal.SIGTERM, lambda *_: client.close())
        clock = leasegate._tenure.now
        def interrupted():
            leasegate._tenure.now = clock
            signal.raise_signal(signal.SIGTERM)
            return clock()
        leasegate._tenure.now = interrupted
        assert not guard.is_held()
    """)
    assert not client.check("signal")


def test_a_child_keeps_none_of_its_parents_connections_open():
    printed = run_script("""
        import os, socket, leasegate
        def connections():
            count = 0
            for descriptor in map(int, os.listdir("/dev/fd")):
                try:
                    with socket.socket(fileno=os.dup(descriptor)) as it:
                        count += it.family == socket.AF_INET
                except OSError:
                    pass
            return count
        client = leasegate.Client()
        client.check("sockets")
        if os.fork():
            os.wait()
        print(connections())
    """)
    assert printed == ["0", "1"]


def test_a_blocked_log_handler_costs_no_other_lease(client, name):
    logged, gate, handler = threading.Event(), threading.Event(), logging.Handler()
    handler.emit = lambda _: (logged.set(), gate.wait(60))
    logging.getLogger("leasegate").addHandler(handler)
    try:
        other = client.acquire(name + "/other", ttl=3)
        client.revoke(name, client.acquire(name, ttl=3).token)
        assert logged.wait(60)
        renewals = other.renewals()
        assert [next(renewals).ended for _ in range(2)] == [None, None]
    finally:
        gate.set()
        logging.getLogger("leasegate").removeHandler(handler)


def test_closing_frees_a_cancelled_lease_and_not_an_abandoned_one(client, name):
    with leasegate.Client() as other:
        other.acquire(name + "/cancelled", ttl=600).cancel()
        other.acquire(name + "/abandoned", ttl=600).abandon()
        other.check(name)
    assert [it.name for it in client.list(name)] == [name + "/abandoned"]


def test_a_failed_update_has_let_go_when_it_returns(client):
    def change(entity):
        if client.check(entity.lease_resource):
            raise KeyError
        client.metadata.alter(entity, b"rival")
        return b"late"

    client.metadata.create("t:failing")
    for _ in range(50):
        with pytest.raises(KeyError):
            client.metadata.update("t:failing", change)
        assert not client.check(client.metadata.get("t:failing").lease_resource)


def test_a_guard_in_the_clean_up_of_a_cancelled_task(name):
    async def main():
        asyncio.current_task().cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.Event().wait()
        async with leasegate.AsyncClient() as own:
            async with own.acquire(name) as guard:
                await asyncio.wait_for(guard.release(), 60)
            with pytest.raises(leasegate.Lost):
                async with own.acquire(name) as guard:
                    asyncio.get_running_loop().call_soon(guard.cancel)
                    await asyncio.Event().wait()

    asyncio.run(main())
