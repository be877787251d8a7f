from .handover import Policy as Policy
from .handover import serve as serve
from .proactive import ProactiveLoop as ProactiveLoop
from .rates import user_rates as user_rates
from .vcsel_link import VcselLink as VcselLink
