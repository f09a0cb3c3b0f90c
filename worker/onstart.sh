# Vast.ai skips the image's ENTRYPOINT, and runs this at every container start. Keep it under 4,048 bytes.
root="${PROOFHERD_ROOT:-}"
log="$root/var/log/proofherd-worker.log"
copy="$root/var/lib/proofherd/supervisor.zip"
problem="The image lacks python3, version 3.10 or later."

has_python() { python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; }

# The token stays in the environment, and printf is built in, so no process list shows it.
complain() {
    body="{\"lacks\":[\"python3\"],\"problem\":\"$problem\"}" bash -c '
[[ $PROOFHERD_URL =~ ^http://(([^/:]+)(:([0-9]+))?)(/.*)?$ ]] || exit
at=("${BASH_REMATCH[@]}")
exec 3<>"/dev/tcp/${at[2]}/${at[4]:-80}" || exit
printf "%s\r\n" "POST ${at[5]%/}/heartbeat HTTP/1.0" "Host: ${at[1]}" "Authorization: Bearer $PROOFHERD_TOKEN" \
    "Content-Type: application/json" "Content-Length: ${#body}" "" >&3
printf %s "$body" >&3
read -r -d "" -t 15 <&3' 2>/dev/null
}

# http.client knows no proxy and no redirect, either of which would carry the token elsewhere.
fetch() {
    python3 -I - "$copy" <<'EOF'
import http.client, io, os, sys, time, urllib.parse, zipfile
copy, said, token = sys.argv[1], "", os.getenv("PROOFHERD_TOKEN", "").strip()
while True:
    try:
        url = urllib.parse.urlsplit(os.environ["PROOFHERD_URL"].strip())
        kind = http.client.HTTPConnection if url.scheme == "http" else http.client.HTTPSConnection
        link = kind(url.netloc, timeout=15)
        headers = {"Authorization": "Bearer " + token, "User-Agent": "proofherd-worker"}
        link.request("GET", url.path.rstrip("/") + "/supervisor", headers=headers)
        reply = link.getresponse()
        if reply.status != 200:
            raise OSError(f"HTTP {reply.status}")
        data, draft = reply.read(), f"{copy}.{os.getpid()}"
        if zipfile.ZipFile(io.BytesIO(data)).testzip():
            raise OSError("it is damaged")
        with open(draft, "wb") as file:
            file.write(data)
        os.replace(draft, copy)
        break
    except Exception as error:
        text = f"{type(error).__name__}: {error}".partition("Bearer")[0]
        if text != said:
            print("The manager did not give the supervisor.", said := text, flush=True)
    if zipfile.is_zipfile(copy):
        break
    time.sleep(float(os.getenv("SUPERVISOR_BACKOFF_SECONDS") or 5))
EOF
}

supervise() {
    trap '' HUP
    until has_python; do
        complain
        sleep "${SUPERVISOR_HEARTBEAT_SECONDS:-30}"
    done
    until fetch && python3 -I "$copy"; do
        sleep "${SUPERVISOR_BACKOFF_SECONDS:-5}"
    done
}

mkdir -p "${log%/*}" "${copy%/*}"
if [ "${PROOFHERD_LAYOUT:-}" != dedicated ] && [ -e "$root/usr/local/bin/entrypoint.sh" ]; then
    nohup "$root/usr/local/bin/entrypoint.sh" >>"$log" 2>&1 &
else
    has_python || echo "$problem" | tee -a "$log"
    supervise </dev/null >>"$log" 2>&1 &
fi
