"""Every limit on documents and files. docs/reference/vault-files.md states them."""

MB = 1024 * 1024

MAX_DOMAIN_LENGTH = 50
MAX_ID_LENGTH = 300
MAX_TOPIC_LENGTH = 200
MAX_TEXT_LENGTH = 2_000_000

MAX_FILE_BYTES = 50 * MB
MAX_UPLOAD_BYTES = 500 * MB  # one upload from the page, and one zip once unpacked
MAX_FILES = 10_000  # in one zip
MAX_COMPRESSION = 200  # prose shrinks about 3 times, a DOCX's XML about 30, a bomb 1,000
MAX_NESTING = 200
SECONDS_A_FILE = 60
READER_MEMORY_BYTES = 1024 * MB
