from .channel import Channel as Channel
from .detector import mean_rss as mean_rss
from .phone import PhoneLink as PhoneLink
