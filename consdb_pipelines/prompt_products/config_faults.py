"""What is wrong with a configuration file, without quoting it, since it may hold a password."""

import difflib
import re
from collections.abc import Collection

import pydantic
from lsst.utils.db_auth import DbAuth, DbAuthNotFoundError

from consdb_pipelines.errors import CannotRunError


def unreadable(error: BaseException | None) -> str | None:
    if isinstance(error, UnicodeError):
        return "it is not text in the encoding that was expected"
    # PyYAML has the place as an attribute, and ryaml only in its message.
    place = re.search(r"line (\d+)", str(getattr(error, "problem_mark", None) or error))
    is_syntax = hasattr(error, "problem_mark")
    return f"it is not valid YAML near line {place[1]}" if is_syntax and place else None


def describe(error: Exception, kinds: str) -> str:
    """For an error of a parser or of upstream's classes. `kinds` are the known implementation types."""
    if syntax := unreadable(error):
        return syntax
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    if isinstance(error, KeyError):
        return f"it has no {error}"
    return f"it must be a YAML mapping whose implementation_type is {kinds}"


def refuse_misspelt_keys(variable: str, keys: Collection[object], known: Collection[str]) -> None:
    """Upstream ignores what it does not know, so a slip would silently mean the default schema."""
    absent = [name for name in known if name not in keys]
    for key in (str(key) for key in keys if key not in known):
        if close := difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.85):
            raise CannotRunError(f"{variable} has a misspelt key: write it as {close[0]}")


def refuse_faulty_logins() -> None:
    """Upstream's class takes the shape of db-auth.yaml on trust."""
    try:
        logins: object = DbAuth().authList
    except DbAuthNotFoundError:
        return
    if not isinstance(logins, list):
        raise CannotRunError("cannot use db-auth.yaml: it must be a list of logins, each starting `- url:`")
    for number, login in enumerate(logins, start=1):
        for name in ("url", "password"):
            # Unquoted, 0123 is the number 83 and `no` is false.
            if not (isinstance(login, dict) and isinstance(login.get(name), str)):
                raise CannotRunError(
                    f"cannot use db-auth.yaml: login {number} needs a {name}, "
                    "in quotes if it could be a number"
                )
