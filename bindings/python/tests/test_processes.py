"""Pools, forks and many threads. Each test has a process of its own."""

import pytest
from workloads import in_new_process


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_workers_that_a_block_starts_are_counted(method):
    in_new_process(f"""
        from multiprocessing import get_context
        def work(tasks):
            with evc.count("faults:u") as counts, get_context({method!r}).Pool(1) as pool:
                pool.starmap(touch_pages, [()] * tasks)
            assert counts.notes == [] and counts["faults:u"].state == "exact", counts
            return counts["faults:u"].value
        work(1)
        assert 10 * PAGES <= work(10) < 20 * PAGES
    """)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_older_children_need_asking_for(method):
    in_new_process(f"""
        from multiprocessing import get_context
        with get_context({method!r}).Pool(1) as pool:
            worker = pool.apply(os.getpid)
            pool.apply(touch_pages)
            with evc.count("faults:u") as without, evc.count("faults:u", children=True) as together:
                pool.apply(touch_pages)
        assert is_about(without["faults:u"].value, 0) and is_about(together["faults:u"].value, PAGES)
        [note] = without.notes
        assert str(worker) in note and "children=True" in note and together.notes == []
    """)


def test_idle_threads_do_not_use_up_the_descriptors():
    in_new_process("""
        import resource
        limit = (128, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)
        for _ in range(100):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        with evc.count("faults:u,task-clock:u", define="twice=2 * faults:u") as counts:
            touch_pages()
        assert is_about(counts["faults:u"].value, PAGES) and resource.getrlimit(resource.RLIMIT_NOFILE) == limit

        first, second = evc.Counters("faults:u,task-clock:u"), evc.Counters("faults:u,task-clock:u")
        first.close()
        files = [open(os.devnull) for _ in range(500)]
    """)


def test_a_forked_child_never_waits_for_a_reader_that_it_lacks():
    in_new_process("""
        import signal
        def read():
            while True:
                len(counts)
        for _ in range(30):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        block = evc.count(["faults:u"] * 10)
        counts = block.__enter__()
        threading.Thread(target=read, daemon=True).start()
        for _ in range(20):
            if os.fork() == 0:
                signal.alarm(20)
                block.__exit__(None, None, None)
                try:
                    len(counts)
                except RuntimeError:
                    pass
                os._exit(0)
            assert os.wait()[1] == 0
        block.__exit__(None, None, None)
        os._exit(0)
    """)
