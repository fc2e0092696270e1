import os

import pytest


def require(found, reason):
    """What a developer's machine may lack, CI must have."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
