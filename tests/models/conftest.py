from support.gateways import run  # noqa: F401
from support.wire import wire  # noqa: F401
