import pytest


@pytest.fixture(params=["check", "cpu", "native"])
def tracer(request):
    """What `support.rays.run` takes. A GPU's compiler is slow on lowered rays, so few tests ask for one."""
    return request.param
