SELECT TOP (@P4) at_ms, id,
    team, session, user_name, model, requests, turns, input_tokens, output_tokens, cached_tokens, cache_write_tokens,
    reasoning_tokens, microdollars, unpriced_requests, estimated_requests
FROM [buffaly].charges WHERE tenant = @P1 AND at_ms >= @P2 AND (at_ms > @P2 OR id > @P3) ORDER BY at_ms, id;
