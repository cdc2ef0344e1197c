"""How much one file may take. docs/file-text.md gives the same figures."""

MIB = 1024 * 1024

# Of the processor, so that a busy machine gives the same answer as an idle one.
SECONDS = 60.0
# On the clock, for a child that waits for something and so uses no processor.
SECONDS_OF_SILENCE = 600.0
# The child's data. Its code takes up to 30 MB more.
MEMORY = 160 * MIB
CHARACTERS = 2_000_000
# Of a format that is parsed whole: HTML, JSON and emails.
PARSED_BYTES = 40 * MIB
# Of the parts of an Office file that are read. Its pictures and recordings do not count.
EXPANDED_BYTES = 1024 * MIB
# After a JPEG was scaled down while decoding.
PIXELS = 25_000_000
THUMBNAIL_SIDE = 720
DOCUMENT_LEVELS = 28
# Of one message from the child.
MESSAGE_BYTES = 12 * MIB
