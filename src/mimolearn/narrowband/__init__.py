"""One sample a symbol through a flat channel: the uplink, its trials and its receivers."""
