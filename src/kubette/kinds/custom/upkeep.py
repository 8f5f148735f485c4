"""What the API server runs for custom resources."""

from kubette.kinds.custom.cleanup import Cleanup
from kubette.kinds.custom.naming import Naming
from kubette.kinds.custom.serving import Serving
from kubette.kinds.dependencies import Dependencies


async def start_custom_resources(dependencies: Dependencies) -> None:
    """Returns once the stored definitions are served."""
    serving = Serving(dependencies)
    await serving.start()
    Naming(dependencies.context).start()
    Cleanup(dependencies, serving).start()
