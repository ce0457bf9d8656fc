"""RMM needs a real GPU. This records what it is asked for."""

settings = None


def reinitialize(**given):
    global settings
    settings = given


class mr:
    """distributed's monitor asks this for statistics."""

    TrackingResourceAdaptor = StatisticsResourceAdaptor = PoolMemoryResource = type("Other", (), {})
    get_current_device_resource = object
