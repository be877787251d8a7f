from .modulator import Modulator as Modulator
from .scope import Scope as Scope
from .scope import list_addresses as list_addresses
from .traffic import TrafficLog as TrafficLog
