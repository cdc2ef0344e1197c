"""The archive that Highwater manages for imported exports. schema.sql describes it."""
