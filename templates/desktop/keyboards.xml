<?xml version="1.0" encoding="UTF-8"?>
<!-- On a busy host a typed key may be released late, and would then be repeated. -->
<channel name="keyboards" version="1.0">
  <property name="Default" type="empty">
    <property name="KeyRepeat" type="bool" value="false"/>
  </property>
</channel>
