"""A real S3 server on loopback."""

import subprocess
import sys
from contextlib import contextmanager

import boto3
import pytest
import s3fs
from support import free_port, wait_for_port


@contextmanager
def s3_server():
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            for name, value in {
                "ENDPOINT_URL": f"http://127.0.0.1:{port}",
                "ACCESS_KEY_ID": "test",
                "SECRET_ACCESS_KEY": "test",
                "DEFAULT_REGION": "us-east-1",
                "EC2_METADATA_DISABLED": "true",
                "MAX_ATTEMPTS": "1",
            }.items():
                patch.setenv(f"AWS_{name}", value)
            # A cached client would still talk to the server of an earlier test.
            s3fs.S3FileSystem.clear_instance_cache()
            wait_for_port(port, server)
            bucket = boto3.Session().resource("s3").create_bucket(Bucket="fleet")
            yield server, bucket
        finally:
            server.kill()


def upload(bucket, files):
    for name, data in files.items():
        bucket.put_object(Key=f"in/{name}", Body=data)


def published(bucket):
    listed = bucket.objects.filter(Prefix="out/")
    return {one.key.removeprefix("out/"): one.get()["Body"].read() for one in listed}
