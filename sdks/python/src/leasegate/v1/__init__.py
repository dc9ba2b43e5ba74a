"""The messages of the protocol, as protoc generates them."""
