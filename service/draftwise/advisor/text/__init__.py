"""The sentences that state a decision. Every interface shows these, and writes none of its own."""
