# moved
from pytest_verdict.analysis.outcomes import conversation_hashes as conversation_hashes
