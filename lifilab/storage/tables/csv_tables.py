"""The old home of these functions. It goes once its last caller imports from the package."""

from lifilab.storage.tables.readers import read_imu as read_imu
from lifilab.storage.tables.readers import read_leds as read_leds
from lifilab.storage.tables.readers import read_points as read_points
from lifilab.storage.tables.readings import read_table as read_table
from lifilab.storage.tables.writer import reading_columns as reading_columns
from lifilab.storage.tables.writer import write_table as write_table
