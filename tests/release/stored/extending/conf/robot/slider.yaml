_target_: slider.Slider
speed: 0.2
