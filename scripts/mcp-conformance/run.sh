#!/usr/bin/env bash
# Runs the protocol's own conformance kit against the MCP client, on loopback. It needs npm and micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."

kit_version=0.2.0-alpha.12
cache="${XDG_CACHE_HOME:-$HOME/.cache}/buffaly"
kit="$cache/mcp-conformance-$kit_version"
# The kit needs Node.js 22.
[ -x "$cache/node22/bin/node" ] || micromamba create -q -y -p "$cache/node22" -c conda-forge 'nodejs=22'
[ -d "$kit" ] || npm install --silent --prefix "$kit" "@modelcontextprotocol/conformance@$kit_version"

# Arguments, such as --workspace to share another build, replace the choice of package.
[ $# -gt 0 ] || set -- -p buffaly-tools --features mcp-oauth
client="$(cargo build "$@" --example mcp_conformance --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*mcp_conformance\)".*/\1/p')"

failed=0
for revision in 2025-11-25 2026-07-28; do
  required="$kit/node_modules/@modelcontextprotocol/conformance/requirements/$revision.yaml"
  scenarios="$(sed -n '/^client:/,/^[a-z_]*:$/s/^  - //p' "$required")"
  [ -n "$scenarios" ] || { echo "$required lists no scenario for clients" >&2; exit 1; }
  # One at a time, since one of them measures how long the client waits.
  for scenario in $scenarios; do
    if report="$("$cache/node22/bin/node" --import ./scripts/mcp-conformance/loopback.mjs "$kit/node_modules/.bin/conformance" \
      client --command "$client" --spec-version "$revision" --scenario "$scenario" 2>&1)"; then
      echo "ok   $revision $scenario"
    else
      printf '%s\nFAIL %s %s\n' "$report" "$revision" "$scenario"
      failed=1
    fi
  done
done
exit "$failed"
