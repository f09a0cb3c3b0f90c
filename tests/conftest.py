pytest_plugins = [
    "tests.support.browser",
    "tests.support.loopback",
    "tests.support.postgres",
    "tests.support.redis",
    "tests.support.skips",
]
