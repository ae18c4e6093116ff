from support.gateways import run  # noqa: F401
