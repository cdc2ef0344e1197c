"""Why a file's text is not all that it says."""

DAMAGED = "it is damaged"
ENCRYPTED = "it is encrypted"
IMAGE = "it is an image"
RECORDING = "it is a recording"
UNKNOWN_KIND = "its kind of file cannot be read"

TOO_LONG = "its text is too long"
TOO_LARGE = "it is too large to read"
TOO_SLOW = "it takes too long to read"
CRASHED = "it is damaged or too large to read"

PICTURES = "it has a page with pictures in place of text"
UNKNOWN_CHARACTERS = "some of its characters cannot be read"
INNER_FILE = "it holds another file that was not read"
NO_RESULTS = "it has formulas whose results were not saved"
ONLY_CELLS = "only its cells were read"
