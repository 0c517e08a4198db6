"""Sealed blobs in an S3-compatible store, for deployments that keep them out of the database."""

from datetime import timedelta

from casework.errors import SetupError, StoreError, Tampered


class ObjectStore:
    def __init__(self, url: str) -> None:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise SetupError('CASEWORK_BLOB_URL needs the s3 extra: pip install ".[s3]".') from None
        if not url.startswith("s3://"):
            raise SetupError("CASEWORK_BLOB_URL must be s3://BUCKET or s3://BUCKET/PREFIX.")
        self._store = S3Store.from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=60)})

    async def put(self, path: str, sealed: bytes) -> None:
        try:
            await self._store.put_async(path, sealed)
        except Exception as error:
            raise _failure(error) from None

    async def get(self, path: str) -> bytes:
        try:
            return bytes(await (await self._store.get_async(path)).bytes_async())
        except FileNotFoundError:
            raise Tampered(f"The blob {path} is missing from the blob store. Restore it from a backup.") from None
        except Exception as error:
            raise _failure(error) from None

    async def delete(self, path: str) -> None:
        try:
            await self._store.delete_async(path)
        except Exception as error:
            raise _failure(error) from None


def _failure(error: Exception) -> StoreError:
    return StoreError(f"The blob store failed: {str(error).splitlines()[0]}")
