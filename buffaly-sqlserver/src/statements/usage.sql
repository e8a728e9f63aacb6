-- Whole days come from their sums, and the two edges from single charges. @P1 is 0x01 for all tenants, and then
-- those with a sum on the days from @P13 to @P14 are looked at. @P9 to @P12 say which labels to group by.
SELECT t.tenant, g.* FROM (
    SELECT @P1 AS tenant WHERE @P1 <> 0x01
    UNION ALL
    SELECT DISTINCT tenant FROM [buffaly].charge_sums
    WHERE @P1 = 0x01 AND sum_level = 0 AND utc_day >= @P13 AND utc_day <= @P14
) AS t CROSS APPLY (
    SELECT by_team, by_session, by_user, by_model,
        SUM(requests) AS requests, SUM(turns) AS turns, SUM(input_tokens) AS input_tokens,
        SUM(output_tokens) AS output_tokens, SUM(cached_tokens) AS cached_tokens,
        SUM(cache_write_tokens) AS cache_write_tokens, SUM(reasoning_tokens) AS reasoning_tokens,
        SUM(microdollars) AS microdollars, SUM(unpriced_requests) AS unpriced_requests,
        SUM(estimated_requests) AS estimated_requests
    FROM (
        SELECT CASE WHEN @P9 = 1 THEN team ELSE 0x01 END AS by_team,
            CASE WHEN @P10 = 1 THEN session ELSE 0x01 END AS by_session,
            CASE WHEN @P11 = 1 THEN user_name ELSE 0x01 END AS by_user,
            CASE WHEN @P12 = 1 THEN model ELSE 0x01 END AS by_model, r.*
        FROM (
            SELECT team, session, user_name, model, requests, turns, input_tokens, output_tokens, cached_tokens,
                cache_write_tokens, reasoning_tokens, microdollars, unpriced_requests, estimated_requests
            FROM [buffaly].charge_sums AS s
            WHERE s.tenant = t.tenant AND sum_level = @P2 AND utc_day >= @P3 AND utc_day < @P4
            UNION ALL
            SELECT team, session, user_name, model, requests, turns, input_tokens, output_tokens, cached_tokens,
                cache_write_tokens, reasoning_tokens, microdollars, unpriced_requests, estimated_requests
            FROM [buffaly].charges AS c WHERE c.tenant = t.tenant AND at_ms >= @P5 AND at_ms < @P6
            UNION ALL
            SELECT team, session, user_name, model, requests, turns, input_tokens, output_tokens, cached_tokens,
                cache_write_tokens, reasoning_tokens, microdollars, unpriced_requests, estimated_requests
            FROM [buffaly].charges AS c WHERE c.tenant = t.tenant AND at_ms >= @P7 AND at_ms < @P8
        ) AS r
    ) AS labelled
    GROUP BY by_team, by_session, by_user, by_model
) AS g;
