"""Agreement with listeners: tables in, figures out."""
