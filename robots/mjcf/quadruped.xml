<mujoco model="quadruped">
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>

  <visual>
    <headlight ambient="0.35 0.35 0.35" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1="0.75 0.83 0.9" rgb2="0.9 0.92 0.93" width="32"/>
  </asset>

  <default>
    <joint axis="0 1 0" damping="0.1" armature="0.01"/>
    <geom type="capsule" rgba="0.22 0.24 0.26 1"/>
    <position kp="25" kv="0.4" forcerange="-20 20" inheritrange="1"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.7 0.7"/>
      <geom type="cylinder" size="0.038" mass="0.55"/>
    </default>
    <default class="thigh">
      <joint range="-0.8 2.6"/>
      <geom fromto="0 0 0 0 0 -0.19" size="0.02" mass="0.6" rgba="0.85 0.87 0.85 1"/>
    </default>
    <default class="shin">
      <joint range="-2.6 -0.5"/>
      <geom fromto="0 0 0 0 0 -0.18" size="0.011" mass="0.15"/>
    </default>
    <default class="foot">
      <geom type="sphere" pos="0 0 -0.19" size="0.022" mass="0.05" rgba="0.9 0.5 0.15 1"/>
    </default>
  </default>

  <worldbody>
    <body name="trunk" pos="0 0 0.41">
      <freejoint/>
      <site name="imu"/>
      <geom name="trunk" type="box" size="0.14 0.075 0.045" mass="4" rgba="0.2 0.55 0.35 1"/>
      <geom name="head" fromto="0.14 0 0.02 0.24 0 0.03" size="0.03" mass="0.3" rgba="0.2 0.55 0.35 1"/>
      <body name="front_left_hip" pos="0.18 0.06 0">
        <joint name="front_left_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 0.05 0"/>
        <body name="front_left_thigh" pos="0 0.07 0">
          <joint name="front_left_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="front_left_shin" pos="0 0 -0.19">
            <joint name="front_left_knee" class="shin"/>
            <geom class="shin"/>
            <geom name="front_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.18 -0.06 0">
        <joint name="front_right_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 -0.05 0"/>
        <body name="front_right_thigh" pos="0 -0.07 0">
          <joint name="front_right_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="front_right_shin" pos="0 0 -0.19">
            <joint name="front_right_knee" class="shin"/>
            <geom class="shin"/>
            <geom name="front_right_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="hind_left_hip" pos="-0.18 0.06 0">
        <joint name="hind_left_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 0.05 0"/>
        <body name="hind_left_thigh" pos="0 0.07 0">
          <joint name="hind_left_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="hind_left_shin" pos="0 0 -0.19">
            <joint name="hind_left_knee" class="shin"/>
            <geom class="shin"/>
            <geom name="hind_left_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="hind_right_hip" pos="-0.18 -0.06 0">
        <joint name="hind_right_hip" class="hip"/>
        <geom class="hip" fromto="0 0 0 0 -0.05 0"/>
        <body name="hind_right_thigh" pos="0 -0.07 0">
          <joint name="hind_right_thigh" class="thigh"/>
          <geom class="thigh"/>
          <body name="hind_right_shin" pos="0 0 -0.19">
            <joint name="hind_right_knee" class="shin"/>
            <geom class="shin"/>
            <geom name="hind_right_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="front_left_hip" joint="front_left_hip"/>
    <position name="front_left_thigh" joint="front_left_thigh"/>
    <position name="front_left_knee" joint="front_left_knee"/>
    <position name="front_right_hip" joint="front_right_hip"/>
    <position name="front_right_thigh" joint="front_right_thigh"/>
    <position name="front_right_knee" joint="front_right_knee"/>
    <position name="hind_left_hip" joint="hind_left_hip"/>
    <position name="hind_left_thigh" joint="hind_left_thigh"/>
    <position name="hind_left_knee" joint="hind_left_knee"/>
    <position name="hind_right_hip" joint="hind_right_hip"/>
    <position name="hind_right_thigh" joint="hind_right_thigh"/>
    <position name="hind_right_knee" joint="hind_right_knee"/>
  </actuator>

  <sensor>
    <accelerometer name="accelerometer" site="imu"/>
  </sensor>

  <keyframe>
    <key name="home" qpos="0 0 0.287 1 0 0 0  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6  0 0.8 -1.6"/>
  </keyframe>
</mujoco>
