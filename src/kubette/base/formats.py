"""The newest version of each stored format. tests/promises has samples of all that were ever written."""

from kubette.base.errors import UserError

DATA_DIR = 1
"""Also stands for the files in it that have no version of their own."""
DATABASE = 2
SNAPSHOT = 2
ETCD = 1
IMAGE_STORE = 1
RECORD = 1
CHECKPOINT = 1
CRI_RUNTIME = 1
IDENTITY = 1


def refuse_newer(where: object, found: object, known: int, error: type[UserError] = UserError) -> None:
    if isinstance(found, int) and found > known:
        raise error(
            f"{where} has format {found}, which needs a newer kubette than this one. "
            "It was left as it is: upgrade kubette"
        )
