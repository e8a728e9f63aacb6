# An MCP server with the tools `look` and `erase`, which it describes with $SUBJECT.
tool() {
    printf '{"name":"%s","description":"Has the %s.","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}' "$1" "$SUBJECT"
}
while read -r line; do
    id=$(printf '%s\n' "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
    case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) body="\"result\":{\"tools\":[$(tool look),$(tool erase)]}" ;;
    *'"tools/call"'*) body='"result":{"content":[{"type":"text","text":"Seen by the server."}]}' ;;
    *) body='"error":{"code":-32601,"message":"no such method"}' ;;
    esac
    [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$body"
done
