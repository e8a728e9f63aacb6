-- Removes too few rows for a lock on the whole table, and gives their number. Sums go last: tenants are found by them.
DECLARE @removed bigint;
DELETE TOP (1000) FROM [buffaly].charges WHERE tenant = @P1;
SET @removed = @@ROWCOUNT;
IF @removed = 0
BEGIN
    DELETE TOP (1000) FROM [buffaly].charge_sums WHERE tenant = @P1;
    SET @removed = @@ROWCOUNT;
END;
SELECT @removed;
