-- @P1 to @P17 are the charge's columns, @P18 is its day, and @P19 to @P21 are its digest at each level.
-- A connection adds to its own part of a sum, so no writer waits for another. At level 2 a commit adds to its session's
-- part instead, which the fence has given to it alone.
INSERT INTO [buffaly].charges
SELECT @P1, @P2, @P3, @P4, @P5, @P6, @P7, @P8, @P9, @P10, @P11, @P12, @P13, @P14, @P15, @P16, @P17
WHERE NOT EXISTS (SELECT 1 FROM [buffaly].charges WHERE tenant = @P1 AND at_ms = @P2 AND id = @P3);
IF @@ROWCOUNT = 1
BEGIN
    UPDATE [buffaly].charge_sums SET
        requests = requests + @P8, turns = turns + @P9, input_tokens = input_tokens + @P10,
        output_tokens = output_tokens + @P11, cached_tokens = cached_tokens + @P12,
        cache_write_tokens = cache_write_tokens + @P13, reasoning_tokens = reasoning_tokens + @P14,
        microdollars = microdollars + @P15, unpriced_requests = unpriced_requests + @P16,
        estimated_requests = estimated_requests + @P17
    WHERE tenant = @P1 AND sum_level = 0 AND utc_day = @P18 AND digest = @P19 AND part = @@SPID;
    IF @@ROWCOUNT = 0
        INSERT INTO [buffaly].charge_sums VALUES (@P1, 0, @P18, @P19, @@SPID, 0x01, 0x01, 0x01, @P7,
            @P8, @P9, @P10, @P11, @P12, @P13, @P14, @P15, @P16, @P17);

    UPDATE [buffaly].charge_sums SET
        requests = requests + @P8, turns = turns + @P9, input_tokens = input_tokens + @P10,
        output_tokens = output_tokens + @P11, cached_tokens = cached_tokens + @P12,
        cache_write_tokens = cache_write_tokens + @P13, reasoning_tokens = reasoning_tokens + @P14,
        microdollars = microdollars + @P15, unpriced_requests = unpriced_requests + @P16,
        estimated_requests = estimated_requests + @P17
    WHERE tenant = @P1 AND sum_level = 1 AND utc_day = @P18 AND digest = @P20 AND part = @@SPID;
    IF @@ROWCOUNT = 0
        INSERT INTO [buffaly].charge_sums VALUES (@P1, 1, @P18, @P20, @@SPID, 0x01, 0x01, @P6, @P7,
            @P8, @P9, @P10, @P11, @P12, @P13, @P14, @P15, @P16, @P17);

    UPDATE [buffaly].charge_sums SET
        requests = requests + @P8, turns = turns + @P9, input_tokens = input_tokens + @P10,
        output_tokens = output_tokens + @P11, cached_tokens = cached_tokens + @P12,
        cache_write_tokens = cache_write_tokens + @P13, reasoning_tokens = reasoning_tokens + @P14,
        microdollars = microdollars + @P15, unpriced_requests = unpriced_requests + @P16,
        estimated_requests = estimated_requests + @P17
    WHERE tenant = @P1 AND sum_level = 2 AND utc_day = @P18 AND digest = @P21 AND part = COALESCE(-@id, @@SPID);
    IF @@ROWCOUNT = 0
        INSERT INTO [buffaly].charge_sums VALUES (@P1, 2, @P18, @P21, COALESCE(-@id, @@SPID), @P4, @P5, @P6, @P7,
            @P8, @P9, @P10, @P11, @P12, @P13, @P14, @P15, @P16, @P17);
END;
