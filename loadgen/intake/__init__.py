"""From sockets to stamped bytes. Nothing here knows what the bytes mean."""
