from .examination import examine as examine
from .examination import examine_traffic as examine_traffic
from .report import Finding as Finding
from .report import Report as Report
