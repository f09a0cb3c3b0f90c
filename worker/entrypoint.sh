#!/bin/sh
# Runs the supervisor, and runs it again if it crashes or is killed.
cd "${PROOFHERD_ROOT:-}/opt/proofherd" || exit 1
until python3 -m worker; do
    sleep "${SUPERVISOR_BACKOFF_SECONDS:-5}"
done
