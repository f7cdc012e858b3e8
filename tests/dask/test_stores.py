"""Object stores, on an S3 server of the test's own."""

import logging
import threading

import boto3
import polars as pl
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from polars.testing import assert_frame_equal
from werkzeug.serving import make_server

import polars_fe as fe
from polars_fe.dask import fit, transform
from tests.contract.harness import TABLE, assert_close

SECRET = "not-to-be-shown"


class Store:
    """`failures` has the methods of the next requests that are answered with an error. A PUT is carried out first."""

    def __init__(self):
        self.app, self.failures = DomainDispatcherApplication(create_backend_app), []
        self.server = make_server("127.0.0.1", 0, self, threaded=True)
        url = f"http://127.0.0.1:{self.server.server_port}"
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": SECRET}
        self.options = {**keys, "aws_endpoint_url": url, "aws_region": "us-east-1", "max_retries": 0}
        self.s3 = boto3.client("s3", endpoint_url=url, region_name="us-east-1", **keys)

    def __call__(self, request, respond):
        if request["REQUEST_METHOD"] not in self.failures:
            return self.app(request, respond)
        self.failures.remove(request["REQUEST_METHOD"])
        if request["REQUEST_METHOD"] == "PUT":
            list(self.app(request, lambda *_: None))
        respond("400 Bad Request", [])
        return [f"failed, and echoes {SECRET}".encode()]

    def put(self, url, frame):
        frame.write_parquet(url, storage_options=self.options)

    def keys(self, prefix):
        return [each["Key"] for each in self.s3.list_objects_v2(Bucket="bank", Prefix=prefix).get("Contents", [])]


@pytest.fixture(scope="module")
def store():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    store = Store()
    threading.Thread(target=store.server.serve_forever, daemon=True).start()
    store.s3.create_bucket(Bucket="bank")
    for h, part in TABLE.group_by("h"):
        store.put(f"s3://bank/run=7/loans/h={h[0]}/0.parquet", part.drop("h"))
    store.s3.put_object(Bucket="bank", Key="run=7/loans/_SUCCESS", Body=b"")
    yield store
    store.server.shutdown()


LOANS = TABLE.sort("h", maintain_order=True).select(pl.exclude("h"), "h")
FOLDER = "s3://bank/run=7/loans"


def pipeline():
    return fe.Pipeline(target="y").impute_mean("a", by="h").outlier_clip("a").bin_ks("a", output="woe").scorecard()


def test_a_fit_and_a_transform_outlast_failures_and_write_each_row_once(store, client, tmp_path):
    store.failures = ["GET"]
    pipe = fit(pipeline(), FOLDER, client=client, storage_options=store.options)
    assert_close(pipe.transform(LOANS), pipeline().fit(LOANS).transform(LOANS))
    store.failures = ["PUT", "PUT"]
    files = transform(pipe, FOLDER, "s3://bank/scored/", client=client, storage_options=store.options)
    assert (store.failures, [f"s3://bank/{key}" for key in store.keys("scored")]) == ([], files)
    assert_frame_equal(pl.read_parquet(files, storage_options=store.options), pipe.transform(LOANS))
    pipe.save(tmp_path / "pipe.json")
    assert SECRET not in (tmp_path / "pipe.json").read_text()


@pytest.mark.parametrize(
    ("paths", "parts"), [("/*/*", [0, 1, 2]), ("/**/*.parquet", [0, 1, 2]), ("/h=1/0.parquet", [1])]
)
def test_globs_and_files_go_to_a_local_folder(paths, parts, store, client, tmp_path):
    files = transform(fe.Pipeline().fit(TABLE), FOLDER + paths, tmp_path, client=client, storage_options=store.options)
    assert_frame_equal(pl.read_parquet(files), LOANS.filter(pl.col("h").is_in(parts)).drop("h"))


def test_a_store_that_keeps_failing_gives_an_error_without_the_credentials(store, client):
    store.failures = ["GET"] * 99
    with pytest.raises(fe.FeatureError, match="failed 4 times") as raised:
        fit(pipeline(), FOLDER, client=client, storage_options=store.options)
    store.failures = []
    assert SECRET not in str(raised.value) and raised.value.__context__ is None


def test_a_failed_transform_leaves_nothing(store, client):
    pipe = fe.Pipeline().encode_onehot("h", unseen="error").fit(LOANS.filter(pl.col("h") < 2))
    with pytest.raises(fe.FeatureError, match="unseen 2"):
        transform(pipe, FOLDER, "s3://bank/failed", client=client, storage_options=store.options)
    assert store.keys("failed") == []


@pytest.mark.parametrize(
    ("paths", "out", "message"),
    [
        (FOLDER, FOLDER, "new or empty"),
        (FOLDER, f"{FOLDER}/scored", "within `paths`"),
        ("s3://bank/absent", "s3://bank/out", "found no file"),
        ("s3://bank/delta", "s3://bank/out", "is a Delta table"),
        (f"s3://user:{SECRET}@bank/loans", "s3://bank/out", "may not hold a password"),
    ],
)
def test_mistakes_are_named(paths, out, message, store, client):
    store.put("s3://bank/delta/0.parquet", TABLE)
    store.s3.put_object(Bucket="bank", Key="delta/_delta_log/0.json", Body=b"{}")
    with pytest.raises(fe.FeatureError, match=message) as raised:
        transform(fe.Pipeline().fit(TABLE), paths, out, client=client, storage_options=store.options)
    assert SECRET not in str(raised.value)
