from .demand.forecast import DemandForecast as DemandForecast
from .demand.forecast import forecast_demand as forecast_demand
from .types.forecast import TypeForecast as TypeForecast
from .types.forecast import forecast_type as forecast_type
