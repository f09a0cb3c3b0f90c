from worker.logs import MOST_QUEUED_LINES, Log


def test_logs_are_bounded_and_keep_the_newest_lines(tmp_path):
    log = Log(tmp_path / "log", {})
    for number in range(MOST_QUEUED_LINES + 10):
        log.write(f"{number} " + "é" * (3000 if number % 10 == 0 else 1), "curio")
    batches = [batch["curio"] for batch in iter(log.take, {})]
    assert max(map(len, batches)) <= 256 * 1024
    assert [int(line.split()[0]) for line in b"".join(batches).splitlines()] == list(range(10, MOST_QUEUED_LINES + 10))


def test_secrets_and_their_parts_leave_the_logs(tmp_path):
    log = Log(tmp_path / "log", {"FULLNODE_API_INFO": "eyJhbGciOi.eyJBbGxvdy.c2ln:/ip4/127.0.0.1", "PAVAIL": "p1:abc"})
    text = "Bearer eyJhbGciOi.eyJBbGxvdy.c2ln p1:abc postgres://me:pw@db/x"
    assert log.scrub(text) == "Bearer [secret] [secret] postgres://[secret]@db/x"
