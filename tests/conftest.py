pytest_plugins = [
    "tests.support.browser",
    "tests.support.herd",
    "tests.support.loopback",
    "tests.support.model",
    "tests.support.postgres",
    "tests.support.redis",
    "tests.support.skips",
]
