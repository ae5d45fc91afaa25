"""From a recording to symbols."""
