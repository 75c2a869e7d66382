r"""The operator's console: a page that is served from outside the hardware process.

    page <-WebSocket-> server <- state, labels -> relay, a thread of the hardware process
                         |  \----- keys --------> the control loop, which reads them each period
                      pictures <- frames -------- another such thread

The server only passes short messages on, so a stop never waits for a picture to be made.
"""
