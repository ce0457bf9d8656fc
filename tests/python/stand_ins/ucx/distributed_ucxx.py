"""distributed-ucxx needs a real GPU. This carries ucx:// addresses over TCP."""

from distributed.comm import tcp
from distributed.comm.registry import backends


class Connector(tcp.TCPConnector):
    prefix = "ucx://"


class Listener(tcp.TCPListener):
    prefix = "ucx://"


class Backend(tcp.TCPBackend):
    _connector_class = Connector
    _listener_class = Listener


backends["ucx"] = Backend()
