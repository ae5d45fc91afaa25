"""The extreme learning machines of the uplink paper."""
