import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    options = {"n_workers": 2, "threads_per_worker": 1, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    # On a busy machine a killed worker may need over Dask's 15 seconds to come back.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "60s"})
    with patience, LocalCluster(**local, **options) as cluster, Client(cluster) as client:
        yield client
