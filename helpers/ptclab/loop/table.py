from .text import events_table as events_table
