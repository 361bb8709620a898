namespace prerenderd {}
