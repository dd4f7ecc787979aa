"""What tests of several packages share: servers, stand-ins and a browser."""
